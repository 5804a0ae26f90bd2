// The attention-only Transformer and its path patches, as in transformer/model.py and
// patching/plain.py. Weights are float32, and the arithmetic is float64.

function readWeights(model, base64) {
  const bytes = decoded(base64);
  const { __metadata__, ...tensors } = JSON.parse(model.header);
  return Object.fromEntries(
    Object.entries(tensors).map(([name, { data_offsets }]) => [
      name,
      new Float32Array(bytes.slice(...data_offsets)),
    ]),
  );
}

// Part `index` of a flat tensor, each part having `size` numbers. A missing bias stays missing.
const part = (tensor, index, size) => tensor?.subarray(index * size, (index + 1) * size);
const plus = (vector, other) => (other ? vector.map((value, i) => value + other[i]) : vector);
const dot = (vector, other) => vector.reduce((total, value, i) => total + value * other[i], 0);

function times(vector, matrix) {
  const product = new Float64Array(matrix.length / vector.length);
  for (let row = 0; row < vector.length; row++) {
    for (let column = 0; column < product.length; column++) {
      product[column] += vector[row] * matrix[row * product.length + column];
    }
  }
  return product;
}

function softmax(scores) {
  const top = Math.max(...scores);
  const raised = scores.map((score) => Math.exp(score - top));
  const total = sum(raised);
  return raised.map((value) => value / total);
}

function mix(shares, vectors) {
  const mixed = new Float64Array(vectors[0].length);
  shares.forEach((share, key) => vectors[key].forEach((value, i) => (mixed[i] += share * value)));
  return mixed;
}

// `changes[receiver][position]` is added to that receiver's input. Gives the last position's
// logits and attention, and every sender's output.
function run(model, weights, ids, changes = {}) {
  const { layers, heads, d_model: width, d_head: size } = model;
  let residual = ids.map((id, position) =>
    plus(
      Float64Array.from(part(weights["embed.W_E"], id, width)),
      part(weights["pos_embed.W_pos"], position, width),
    ),
  );
  const sent = { embed: residual };
  const attention = {};
  for (const layer of range(layers)) {
    const weight = (name) => weights[`blocks.${layer}.attn.${name}`];
    const outputs = range(heads).map((head) => {
      const name = `L${layer}H${head}`;
      const [queries, keys, values] = ["Q", "K", "V"].map((side) =>
        residual.map((vector, position) => {
          const input = plus(vector, changes[`${name}.${side.toLowerCase()}`]?.[position]);
          const projected = times(input, part(weight(`W_${side}`), head, width * size));
          return plus(projected, part(weight(`b_${side}`), head, size));
        }),
      );
      const pattern = queries.map((query, position) =>
        softmax(keys.slice(0, position + 1).map((key) => dot(query, key) / Math.sqrt(size))),
      );
      const out = part(weight("W_O"), head, size * width);
      attention[name] = pattern.at(-1);
      sent[name] = pattern.map((shares) => times(mix(shares, values), out));
      return sent[name];
    });
    residual = residual.map((vector, position) =>
      outputs.reduce((total, output) => plus(total, output[position]), plus(vector, weight("b_O"))),
    );
  }
  const last = plus(residual.at(-1), changes.logits?.[ids.length - 1]);
  const logits = plus(times(last, weights["unembed.W_U"]), weights["unembed.b_U"]);
  return { logits, sent, attention };
}

const site = (sites, name) => sites.find((each) => each.name === name);

// What the senders' output gains in the corrupt run, for each receiver at its positions.
function patchChanges(model, clean, corrupt, senders, paths) {
  const parts = [...new Set(senders.flatMap((name) => site(model.senders, name).parts))];
  const gains = clean.sent.embed.map((vector, position) =>
    vector.map((_, i) =>
      sum(parts.map((name) => corrupt.sent[name][position][i] - clean.sent[name][position][i])),
    ),
  );
  const changes = {};
  for (const { to, at } of paths) {
    for (const name of site(model.receivers, to).parts) {
      changes[name] = gains.map((gain, position) => (at.includes(position) ? gain : undefined));
    }
  }
  return changes;
}

// The likeliest of the task's answers, and the first answer's logit minus the best other's.
function readAnswer(task, logits) {
  const scores = task.answers.map((answer) => logits[task.vocabulary.indexOf(answer)]);
  return {
    prediction: task.answers[scores.indexOf(Math.max(...scores))],
    logitDiff: scores[0] - Math.max(...scores.slice(1)),
  };
}
