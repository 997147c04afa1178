/**
 * Quote a word of a command. cmd.exe knows only double quotes, in which other shells expand $, `
 * and !.
 * @param {string} word
 */
export function quoted(word) {
  if (/^[\w./:\\-]+$/.test(word)) return word;
  return /["$`!]/.test(word) ? `'${word.replaceAll("'", "'\\''")}'` : `"${word}"`;
}

/**
 * Write commands one to a line, for the user to copy.
 * @param {string[][]} commands
 */
export function formatCommands(commands) {
  return commands.map((words) => words.map(quoted).join(" ")).join("\n");
}
