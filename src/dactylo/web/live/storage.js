// What the page remembers. It still works where the browser refuses to store anything.

/**
 * One stored value.
 * @template T
 */
export class Stored {
  #area;
  #key;
  #fallback;

  /**
   * @param {string} name
   * @param {"tab" | "browser"} scope A tab's value outlasts a reload, and is for this site alone.
   * @param {T} fallback
   */
  constructor(name, scope, fallback) {
    this.#area = () => (scope === "tab" ? sessionStorage : localStorage);
    this.#key =
      scope === "tab" ? `dactylo ${name} ${new URL(".", location.href)}` : `dactylo ${name}`;
    this.#fallback = fallback;
  }

  /** @returns {T} */
  get() {
    try {
      return JSON.parse(this.#area().getItem(this.#key) ?? "null") ?? this.#fallback;
    } catch {
      return this.#fallback;
    }
  }

  /**
   * Return whether the value was stored.
   * @param {T} value
   */
  set(value) {
    this.#fallback = value;
    try {
      this.#area().setItem(this.#key, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }
}

/**
 * Keep a checkbox, a menu or a field as the user left it.
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control
 * @param {"tab" | "browser"} scope
 */
export function rememberControl(control, scope = "browser") {
  const isBox = control instanceof HTMLInputElement && control.type === "checkbox";
  const state = () => (isBox ? control.checked : control.value);
  const stored = new Stored(control.id, scope, state());
  Object.assign(control, { [isBox ? "checked" : "value"]: stored.get() });
  control.addEventListener("input", () => stored.set(state()));
}
