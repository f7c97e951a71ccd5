// The model, the threshold, the switches and the classes.

import { byId, element } from "../dom.js";
import { server } from "../server.js";
import { percent } from "../words.js";
import { chooseModel, chosenModel, configure, hasGrid, state, update, watch } from "./state.js";

const SWITCHES = ["grid", "track", "tiles"];

watch(() => [server.models], (models) => byId("models").replaceChildren(...models.map(({ name }) => new Option(name, name))));

watch(
  () => [chosenModel()?.labels ?? null],
  (labels) => {
    const choice = (value) => element("label", {}, element("input", { type: "checkbox", value }), value);
    byId("classes").replaceChildren(...(labels ?? []).toSorted().map(choice));
  },
);

watch(
  ({ settings, search, source }) => [settings, search.trim().toLowerCase(), source],
  (settings, search, source) => {
    byId("models").value = settings.model;
    byId("confidence").value = settings.confidence;
    byId("confidence-value").textContent = percent(settings.confidence);
    for (const name of SWITCHES) byId(name).checked = settings[name];
    byId("grid").disabled = !hasGrid();
    byId("track").disabled = Boolean(source?.isStill);

    // A count, since a list of names would wrap and move the boxes under the pointer.
    byId("classes-value").textContent = settings.classes.length ? `${settings.classes.length} chosen` : "all";
    byId("clear-classes").disabled = !settings.classes.length;
    for (const box of byId("classes").querySelectorAll("input")) {
      box.checked = settings.classes.includes(box.value);
      box.parentElement.hidden = !box.value.toLowerCase().includes(search);
    }
  },
);

byId("models").oninput = ({ target }) => chooseModel(target.value);
byId("confidence").oninput = ({ target }) => configure({ confidence: target.valueAsNumber });
for (const name of SWITCHES) byId(name).oninput = ({ target }) => configure({ [name]: target.checked });
byId("search").oninput = ({ target }) => update({ search: target.value });
byId("clear-classes").onclick = () => configure({ classes: [] });
byId("classes").oninput = ({ target: { value, checked } }) => {
  const others = state.settings.classes.filter((label) => label !== value);
  configure({ classes: checked ? [...others, value] : others });
};
