// Starts each explorer on the page: it runs the model, draws, and listens.

const MOST_REMEMBERED = 60; // runs; the presets and their widenings are asked for at every redraw

// Gives a state's runs, with one frame's weights.
function runner({ model, task }, rules, frame) {
  const [weights, known] = [readWeights(model, frame.weights), new Map()];
  function compute({ clean }, changes) {
    const ids = clean.map((token) => task.vocabulary.indexOf(token));
    const result = run(model, weights, ids, changes);
    return { ...result, ...readAnswer(task, result.logits), trials: follow(task, rules, clean) };
  }
  function of(state, changes = () => ({})) {
    const key = experiment(state);
    const result = known.get(key) ?? compute(state, changes());
    known.delete(key); // so that the one unused for longest comes first
    known.set(key, result);
    if (known.size > MOST_REMEMBERED) known.delete(known.keys().next().value);
    return result;
  }
  return (state) => {
    const clean = of({ clean: state.clean });
    if (!state.corrupt) return { clean };
    const runs = { clean, corrupt: of({ clean: state.corrupt }), obstacle: obstacle(model, state) };
    const changes = () => patchChanges(model, clean, runs.corrupt, state.senders, usedPaths(state));
    return runs.obstacle ? runs : { ...runs, patched: of(state, changes) };
  };
}

function drawPresets(scene) {
  const { data, state, change } = scene;
  const sign = `Differs from ${data.paper ? "the paper" : "a model that gates"}`;
  return data.presets.map((preset, index) => {
    const unlike = differs(scene, preset);
    const mark = unlike && html("span", { class: "unlike", role: "img", "aria-label": sign }, "≠");
    return button(`preset-${index}`, [preset.label, mark], () => change(preset.state), {
      title: unlike ? `${preset.title}. ${sign}.` : preset.title,
      "aria-pressed": String(showsPreset(state, preset)),
    });
  });
}

function drawEdits({ data: { task }, state, runs, change }) {
  const trials = countTrials(task, state.clean);
  const add = () => change(withTrialAdded(task, state, runs.clean.trials.at(-1).answer));
  return [
    button("add-trial", "+ trial", add, { disabled: trials === task.length }),
    button("drop-trial", "− trial", () => change(withTrialDropped(task, state)), {
      disabled: trials === 1,
    }),
    state.corrupt &&
      button("drop-copy", "Remove the copy", () => change({ corrupt: null }, "make-copy")),
  ];
}

function start(root) {
  const find = (selector) => root.querySelector(selector);
  const data = JSON.parse(find("script").textContent);
  const [id, rules] = [root.closest("section").id, readRules(data.task)];
  const preset = data.presets.find((each) => each.state.corrupt) ?? data.presets[0];
  const opening = { seed: data.seeds[0].id, step: null, ...preset.state };
  const explorer = { id, root, view: null, open };
  let [state, loaded] = [opening, {}];

  function draw() {
    const frame = frameOf(data, state);
    if (loaded.frame !== frame) loaded = { frame, runsOf: runner(data, rules, frame) };
    const scene = { data, rules, state, change, runsOf: loaded.runsOf, runs: loaded.runsOf(state) };
    find(".seed select").value = state.seed;
    drawTimeline(scene, find);
    redraw(find(".presets"), drawPresets(scene));
    redraw(find(".answers"), drawAnswers(scene));
    redraw(find(".finding"), finding(scene));
    redraw(find(".comparison"), drawComparison(scene));
    redraw(find(".board"), drawBoard(scene));
    redraw(find(".edits"), drawEdits(scene));
    redraw(find(".command"), drawCommand(scene));
    fitBoard(find(".board"));
  }

  function show(keys) {
    state = { ...state, ...keys };
    find(".refusal").textContent = "";
    draw();
  }

  function keep() {
    const before = explorer.view ?? toAddress(id, opening);
    explorer.view = toAddress(id, state);
    keepView(id, explorer.view, before);
  }

  function change(keys, focus) {
    show(keys);
    keep();
    if (focus) find(`[data-key="${focus}"]`).focus();
  }

  function open(view) {
    try {
      show(view ? fromAddress(id, data, view) : opening);
      explorer.view = view && toAddress(id, state);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      draw();
      find(".refusal").textContent =
        `The address was ignored: it lacks ${error.message} that fits this page.`;
    }
  }

  find(".seed select").addEventListener("change", ({ target }) =>
    change({ seed: target.value, step: null }),
  );
  find(".training input").addEventListener("input", ({ target }) =>
    show({ step: seedOf(data, state).frames[target.value].step }),
  );
  // A whole drag is one step of the history.
  find(".training input").addEventListener("change", keep);
  find(".board").addEventListener("keydown", moveAlongRow);
  find(".board").addEventListener("focusin", keepTabStop);
  // A frame later, since fitting changes the very size that is observed.
  const refit = () => requestAnimationFrame(() => fitBoard(find(".board")));
  new ResizeObserver(refit).observe(find(".board"));
  root.hidden = false;
  return explorer;
}

const explorers = [...document.querySelectorAll(".explorer")].map(start);
addEventListener("hashchange", () => followAddress(explorers, false));
followAddress(explorers, true);
