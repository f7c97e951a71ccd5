// Small helpers that the views share. Text always goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);
export const copyOf = (template) => byId(template).content.firstElementChild.cloneNode(true);

// The elements inside that have a `data-part`, by its value.
export const partsOf = (root) => Object.fromEntries([...root.querySelectorAll("[data-part]")].map((each) => [each.dataset.part, each]));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const row = (...cells) => element("li", {}, ...cells.map((cell) => element("span", {}, cell)));

// Sets an element's text, and hides it if there is none.
export function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

// Gives `parent` a child for each key. A child whose key stays is kept, with its focus and its picture.
export function keepChildren(parent, keys, make) {
  const [wanted, old] = [new Set(keys.map(String)), new Map([...parent.children].map((child) => [child.dataset.key, child]))];
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  return [...wanted].map((key, index) => {
    const child = old.get(key) ?? make(index);
    child.dataset.key = key;
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    return child;
  });
}

// `choices` are pairs of a value and its text. The user's choice stays for as long as it is one of them.
export function offer(select, choices) {
  keepChildren(select, choices.map(([value]) => value), (index) => new Option(choices[index][1], choices[index][0]));
  return select.value;
}
