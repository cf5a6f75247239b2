// A job as it is typed: its arguments, and whether it is a dry run.

/**
 * @typedef {object} Call A stored job, with nothing cut.
 * @property {string} tgt
 * @property {string} tgt_type
 * @property {string} fun
 * @property {string} args
 * @property {boolean} [on_master] whether it is a runner or a function of the wheel
 * @property {string} [options] what the job has that the Run form does not
 * @property {string} [obstacle] why the Run form cannot repeat the job
 */

/** A word has parts in single quotes, in double quotes, after a backslash, or bare. */
const part = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|([^\s'"\\]+)/gs;
const word = new RegExp(`(?:${part.source})+`, "gs");

/** @param {string} typed one word */
function unquote(typed) {
  return typed.replace(part, (_, single, double, escaped, bare) =>
    single ?? double?.replace(/\\\n|\\(["\\$`])/g, "$1") ?? escaped?.replace("\n", "") ?? bare);
}

/**
 * splitWords cuts a line as a POSIX shell does, and expands nothing.
 * @param {string} line
 */
export function splitWords(line) {
  if (line.replace(word, "").trim()) throw new Error("the arguments have a quote that is not closed, or end in a backslash");
  return (line.match(word) ?? []).filter((typed) => typed !== "\\\n").map(unquote);
}

/** Only these state functions heed test=True. Others, such as state.low and state.template, may take it and still change the minion. */
const testable = ["apply", "high", "highstate", "pkg", "single", "sls", "sls_id", "top"].map((name) => `state.${name}`);

/** @param {string} fun */
export const hasDryRun = (fun) => testable.includes(fun.trim());

/** @param {string} args */
export function asksForTest(args) {
  const given = (args.match(word) ?? []).map(unquote).findLast((text) => text.startsWith("test="));
  return /^test=(true|yes|on|1)$/i.test(given ?? "");
}

/** @param {{fun: string, args: string}} call */
export const isDryRun = ({ fun, args }) => hasDryRun(fun) && asksForTest(args);

/**
 * withDryRun returns arguments with test=True, or with no test at all. The rest stays as it was typed.
 * @param {string} args
 * @param {boolean} dry
 */
export function withDryRun(args, dry) {
  const spaced = new RegExp(`\\s*${word.source}`, "gs");
  const rest = args.replace(spaced, (typed) => (unquote(typed.trimStart()).startsWith("test=") ? "" : typed)).trimStart();
  return dry ? `${rest} test=True`.trimStart() : rest;
}
