// Short words that use every letter between them.
export const WORDS = `cat dog fish bird milk lamp jump quiz wave box yes name home rain
  green apple water smile night zebra queen voice happy trunk`.split(/\s+/);
