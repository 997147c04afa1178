// The words to practise, from the easiest to the hardest, and users' own lists.

/** @param {string} text */
const split = (text) => text.trim().split(/\s+/);

export const LEVELS = [
  {
    title: "Open shapes",
    words: split(`cab bad lad cow owl low boy bay day law fly cub bud old oil lab aid you buy lay
      via fad wad ivy icy dub bow flu cod lid`),
  },
  {
    title: "Fists: e, m, n, s, t",
    words: split(`cat ten man net sun ant met set sit not vet van new fan mud eat sea tie win yes
      may sum nut mat use den few tan wet men`),
  },
  {
    title: "Sideways: g, h, k, p, q, r, x",
    words: split(`dog fish bird milk lamp box home rain park gold quit fox king help rug six
      shop gift wax pink quad hand frog exit kite hurt page taxi quay work`),
  },
  {
    title: "Moving and doubled letters",
    words: split(`jam zoo jump quiz joy zip jar lazy maze jury zero join size ball book tree egg
      moon bell kiss jelly apple zebra green happy queen prize enjoy major hello`),
  },
  {
    title: "Long words",
    words: split(`family friend window orange purple kitchen morning teacher picture village
      blanket journey mixture quickly weekend amazing example project mountain question
      sandwich language birthday umbrella exercise magazine keyboard festival adventure vegetable`),
  },
];

const MAX_LETTERS = 40;

/**
 * Return what is spelled for a word or a name: no capitals, accents, spaces or punctuation.
 * @param {string} entry
 */
export const lettersOf = (entry) =>
  entry
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

/**
 * Read a pasted list. Spaces part its entries only if nothing else does, so a name may have them.
 * @param {string} text
 */
export function parseList(text) {
  const parts = text.split(/[\n\t,;]/.test(text) ? /[\n\t,;]/ : /\s/);
  const unmarked = parts.map((part) => part.trim().replace(/^(\d+[.)]|[-*•])\s+/, ""));
  const all = [...new Set(unmarked)].filter(Boolean);
  const canBeSpelled = (/** @type {string} */ entry) =>
    /^[a-z0-9]+$/.test(lettersOf(entry)) && lettersOf(entry).length <= MAX_LETTERS;
  return { entries: all.filter(canBeSpelled), refused: all.filter((each) => !canBeSpelled(each)) };
}
