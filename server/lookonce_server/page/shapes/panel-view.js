// The editor's panel: the list of shapes, what can be done to the selected one, and their YAML.

import { copyOf, keepChildren, partsOf, say } from "../dom.js";
import { KINDS, MAX_OF_A_KIND, asYaml } from "./shapes.js";

// Each function is asked again when any store changes. `countOf` gives a shape's count in words,
// and `yamlHead` the lines that go before the shapes, if the YAML is on offer.
export function addPanel(editor, place, { canDraw, countOf, yamlHead, onCopy }) {
  const panel = copyOf("shapes-panel");
  const parts = partsOf(panel);
  const { list, selection, name, reverse, remove, undo, problem, offer, yaml, copy } = parts;
  place.replaceWith(panel);

  editor.watch(
    ({ shapes, selected, draft, history }) => [shapes, selected, draft, history, canDraw(), JSON.stringify(shapes.map(countOf))],
    (shapes, selected, draft, history) => {
      for (const kind of KINDS) parts[kind].disabled = !canDraw() || Boolean(draft) || shapes.filter((each) => each.kind === kind).length >= MAX_OF_A_KIND;
      undo.disabled = !history.length;
      keepChildren(list, [...shapes.keys()], newRow).forEach((row, index) => {
        const [shape, { button, title, count }] = [shapes[index], partsOf(row)];
        Object.assign(button, { ariaPressed: index === selected, disabled: Boolean(draft) }).dataset.kind = shape.kind;
        say(title, shape.classes.length ? `${shape.name} (${shape.classes.join(", ")})` : shape.name);
        say(count, countOf(shape));
      });
      selection.hidden = !editor.selection;
      reverse.hidden = editor.selection?.kind !== "line";
      if (editor.selection && name.value.trim() !== editor.selection.name) name.value = editor.selection.name;
      say(problem, editor.problem);
    },
  );

  editor.watch(
    ({ shapes }) => [shapes, !editor.problem && yamlHead()],
    (shapes, head) => {
      offer.hidden = !head;
      yaml.value = head ? head + asYaml(shapes) : "";
      say(copy, "Copy the YAML");
    },
  );

  function newRow(index) {
    const row = copyOf("shape-row");
    row.onclick = () => editor.state.draft || editor.select(index === editor.state.selected ? -1 : index);
    return row;
  }

  for (const kind of KINDS) parts[kind].onclick = () => editor.begin(kind);
  name.oninput = () => editor.rename(name.value.trim(), name);
  undo.onclick = () => editor.undo();
  reverse.onclick = () => editor.reverse();
  remove.onclick = () => {
    editor.remove();
    // Its own button is about to be hidden.
    queueMicrotask(() => undo.focus());
  };
  copy.onclick = async () => {
    yaml.select();
    // Only a secure page has the newer way.
    const isCopied = await (navigator.clipboard?.writeText(yaml.value).then(() => true, () => false) ?? document.execCommand("copy"));
    say(copy, isCopied ? "Copied" : "Copy it with Ctrl+C");
    if (isCopied) onCopy?.();
  };
}
