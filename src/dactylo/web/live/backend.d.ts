// What the page needs of whatever does the reading: server.js or browser.js.

import type { Characters, Classification, LiveText, Transcript } from "../dactylo.js";

export type Hands = number[][][];

export interface Models {
  /** The names of each task's models, its default first. */
  spelling: string[];
  text: string[];
  /** What each fingerspelling model can be told to read, its default first. */
  characters: Record<string, Characters[]>;
}

export interface Listeners {
  onModels(models: Models): void;
  /** Called for each picture of the camera, with its hands in picture widths. */
  onHands(hands: Hands, seconds: number): void;
  onText(live: PageText): void;
  /** Called when `problem` changes. */
  onProblem(): void;
  /** Called when the stream has lost its text, as the connection dropped. */
  onInterrupted(): void;
}

export type PageText = Omit<LiveText, "text" | "settled"> & { note?: string | null };

export interface Settings {
  /** The fingerspelling model's name, or "" for the default. */
  model: string;
  /** Whether to read the letters as they were formed, without the prior or a word list. */
  literal: boolean;
  /** What to read, if the user has chosen. */
  characters?: Characters;
}

export interface Backend {
  /** Why it cannot read now, or "" if it can. */
  readonly problem: string;
  readonly takes: TakeStore;
  /** Load the models, or connect. Until then, `clear` and `finish` do nothing. */
  start(listeners: Listeners, settings: Settings): void;
  /** Forget the stream's text. Results that are on their way are dropped. */
  clear(settings?: Settings): void;
  /** End the current phrase. */
  finish(): void;
  transcribe(
    file: File,
    settings: Settings,
    onProgress: (share: number) => void,
  ): Promise<Transcript[]>;
  classify(text: string, model: string): Promise<Classification>;
}

export interface Take {
  key: string;
  phrase: string;
  frames: { time: number; hands: Hands }[];
}

export interface TakeStore {
  /** The takes as of the last call, the oldest first. */
  readonly listed: { key: string; phrase: string; saved: boolean }[];
  /** Where they are kept, to follow "saved in". */
  readonly place: string;
  /** What the user should do so as not to lose them, if anything. */
  readonly warning?: string;
  /** Save any unsaved takes, and bring `listed` up to date. */
  sync(): Promise<void>;
  /** The take is in `listed` at once. If it is refused, it leaves again and the call fails. */
  add(take: Take): Promise<void>;
  remove(key: string): Promise<void>;
  /** Return the commands that adapt `model` to the takes and serve the result, as their words. */
  commands(model: string): Promise<{ commands: string[][]; note: string }>;
  /** Save the takes as a file, if they are not on the user's disk already. */
  download?(): Promise<void>;
}
