// Follows a sequence through the task's table of states. No rule of any task is written here.

const UNLISTED = 65535;

function readRules({ rules }) {
  const numbers = (base64) => new Uint16Array(decoded(base64));
  let cells = 0;
  const rows = Array.from(numbers(rules.layout), (number) => {
    const row = { ...rules.layouts[number], first: cells };
    cells += row.fields.reduce((count, tokens) => count * tokens.length, 1);
    return row;
  });
  return { ...rules, rows, next: numbers(rules.next), outcome: numbers(rules.outcome) };
}

const fieldAt = (task, position) => task.fields[position % task.fields.length];
const trialAt = (task, position) => Math.floor(position / task.fields.length);
const countTrials = (task, tokens) => (tokens.length + 1) / task.fields.length;

// Per trial: the memory's `contents` as it begins, its `answer`, and what it `reads` and `writes`.
// A trial in a state that the table leaves out is `unlisted`.
function follow(task, rules, tokens) {
  const width = task.fields.length;
  let state = rules.contents.length ? 0 : UNLISTED;
  let symbols = rules.pools; // by pool and rank, what the table's token stands for
  return range(countTrials(task, tokens)).map((trial) => {
    if (state === UNLISTED) return { unlisted: true };
    const { remembered, fields, first } = rules.rows[state];
    const shown = tokens.slice(trial * width, (trial + 1) * width);
    symbols = symbols.map((pool, n) => movedUp(pool, [...pool.slice(0, remembered[n]), ...shown]));
    const [listed, real] = [renamer(symbols, rules.pools), renamer(rules.pools, symbols)];
    // The last trial has no last token yet: any will do, since an answer may not depend on it.
    const column = fields.reduce(
      (number, options, place) =>
        number * options.length + Math.max(0, options.indexOf(listed(shown[place]))),
      0,
    );
    const { answer, reads, writes, kept } = rules.outcomes[rules.outcome[first + column]];
    const contents = rules.contents[state].map(real);
    state = rules.next[first + column];
    symbols = symbols.map((pool, n) =>
      movedUp(
        pool,
        kept[n].map((rank) => pool[rank]),
      ),
    );
    return { contents, answer: real(answer), reads: real(reads), writes: real(writes) };
  });
}

// The pool, beginning with those of the tokens that are in it.
function movedUp(pool, tokens) {
  return [...new Set([...tokens.filter((token) => pool.includes(token)), ...pool])];
}

// Renames a token, or the tokens in a text.
function renamer(from, to) {
  const becomes = to.flat();
  const names = new Map(from.flat().map((token, index) => [token, becomes[index]]));
  const word = (token) => names.get(token) ?? token;
  return (text) => text && (names.get(text) ?? text.replace(/[^\s,'()/]+/g, word));
}

// The last earlier write to the slot that the last trial reads, or -1.
function storedTrial(trials) {
  const slot = trials.at(-1).reads;
  return slot ? trials.slice(0, -1).findLastIndex((trial) => trial.writes === slot) : -1;
}
