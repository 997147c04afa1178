/**
 * Load the folder that `dactylo export --format web` wrote. It must be on the page's own origin.
 * Without `folder`, it is the one that holds this module.
 */
export function load(folder?: string | URL, options?: LoadOptions): Promise<Model>;

export interface LoadOptions {
  /** Called as the files download, with the bytes so far and in all. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** With false, the hand tracker is downloaded only when a video or a stream first needs it. */
  tracker?: boolean;
}

/** A site's models, which run in workers. A method whose model the site lacks gives an error. */
export interface Model {
  /** The fingerspelling model, if the site has one, with the `characters` that it takes, "all" first. */
  readonly spelling: { name: string; alphabet: string; characters: Characters[] } | null;
  /** The text model, if the site has one. */
  readonly text: { name: string; labels: string[] } | null;
  /** Label each text. A blank text gets no label and no scores. */
  classify(texts: string | (string | null)[], options?: ClassifyOptions): Promise<Classification[]>;
  /** Read a video, or one clip of landmarks. */
  transcribe(source: Blob | Frame[], options?: TranscribeOptions): Promise<Transcript>;
  /** Read whatever `video` plays, until `stop` is called. */
  stream(
    video: HTMLVideoElement,
    onText: (live: LiveText) => void,
    options?: StreamOptions,
  ): Stream;
  /** Stop every stream and free the workers. */
  close(): void;
}

export interface ClassifyOptions {
  /** Replaces the stored thresholds: all, or those of the named labels. The key "" names the rest. */
  threshold?: number | Record<string, number>;
  /** How many of the likeliest labels to list in `top`. */
  top?: number;
}

export interface Classification {
  /** Absent from a multi-label model's results, which have `labels`, the likeliest first. */
  label?: string | null;
  labels?: string[];
  confidence: number | null;
  scores: Record<string, number>;
  /** How much the text resembles the training texts, from 0 to 1, if the model can tell. */
  familiarity?: number;
  top?: { label: string; score: number }[];
}

/** One of MediaPipe's points: x and z in picture widths, y in picture heights. z is optional. */
export type Point = ArrayLike<number> | { x: number; y: number; z?: number };
/** One hand of 21 points, a list of up to two hands, or null for none. */
export type Frame = Point[] | (Point[] | null)[] | null;

export type Characters = "letters" | "digits" | "all";

export interface DecodingOptions {
  /** The language prior. By default it is the model's own. */
  language?: "en" | "none";
  /** What to read, "all" by default. Only context tells `o`, `v`, `w` and `f` from digits. */
  characters?: Characters;
  /** How many of the likeliest texts to list, the best one included. At most 20. */
  alternatives?: number;
}

export interface TranscribeOptions extends DecodingOptions {
  /** The frame rate of landmarks, 30 by default. A video carries its own. */
  fps?: number;
  /** The width over the height of the pictures that landmarks came from, 1 by default. */
  aspect?: number;
  /** Called as a video is read, with the share that is done. */
  onProgress?: (share: number) => void;
}

export interface Character {
  char: string;
  /** In seconds. An encoder-decoder gives no times. */
  start: number | null;
  end: number | null;
  confidence: number;
}

export interface Word {
  text: string;
  start: number | null;
  end: number | null;
  /** Its characters' mean confidence, times the share of the likely readings that have it. */
  confidence: number;
  /** If alternatives were asked for: what the word may have been, starting with `text`. */
  readings?: string[];
}

export interface Alternative {
  text: string;
  confidence: number;
}

export interface Transcript {
  /** The file's name, if it has one. */
  source: string | null;
  id: null;
  text: string;
  /** The probability of the whole text, or 0 without any. */
  confidence: number;
  characters: Character[];
  words: Word[];
  /** Why the text is empty, when it is. */
  note: string | null;
  alternatives?: Alternative[];
}

export interface StreamOptions extends DecodingOptions {
  /** Called for each picture with its hands: 21 [x, y, z] each, all in picture widths. */
  onHands?: (hands: number[][][], seconds: number) => void;
  /** Called if the stream fails, which stops it. By default the error is reported as uncaught. */
  onError?: (error: Error) => void;
}

/** A stream's text so far, with the keys of the server's replies. */
export interface LiveText {
  /** `settled`, which only ever grows, followed by `tail`, which may still change. */
  text: string;
  settled: string;
  tail: string;
  /** The characters that settled, and the phrases that ended, since the last call. */
  new_characters: Character[];
  new_phrases: string[];
  tail_characters: Character[];
  /** If any were asked for: the readings of the last word, starting with the one in `text`. */
  alternatives: Alternative[];
  /** Of the new characters, and then of the tail, whose `readings` come once the hand is lowered. */
  words: Word[];
}

export interface Stream {
  /** End the current phrase, which settles all the text. Two seconds without a hand do so too. */
  finish(): Promise<void>;
  /** Forget the text. `options` replace the stream's own. */
  clear(options?: DecodingOptions): void;
  /** End the current phrase, and stop reading. The video and its camera are left as they are. */
  stop(): Promise<void>;
}
