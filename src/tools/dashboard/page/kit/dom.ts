type Attributes = Readonly<Record<string, string | number>>;
/** A string becomes a text node, so nothing that a message holds can become markup. */
export type Child = Node | string;

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: keyof SVGElementTagNameMap, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function byId<Kind extends HTMLElement>(id: string, kind: new () => Kind): Kind {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`The page has no ${kind.name} #${id}.`);
}

/** A button's id says what it acts on, so the focus stays with it however the page is redrawn. */
export function button(
  id: string,
  label: string,
  onClick: () => unknown,
  attributes: Attributes = {},
): HTMLButtonElement {
  return Object.assign(html("button", { type: "button", id, ...attributes }, label), { onclick: onClick });
}

/**
 * Changes only what differs, so selected text stays selected, a click that has begun still lands, and nothing is
 * announced again. If what had the focus is gone, its section's heading takes it.
 */
export function show(parent: Element, ...children: Child[]): void {
  const focused = document.activeElement;
  const heading = focused?.closest("section")?.querySelector("h2");
  patch(
    parent,
    children.map((child) => (typeof child === "string" ? new Text(child) : child)),
  );
  if (focused === null || focused.isConnected) return;
  const heirs = [document.getElementById(focused.id), heading, ...document.querySelectorAll<HTMLElement>("main h2")];
  heirs.find((heir) => heir?.checkVisibility())?.focus();
}

function patch(parent: Element, nodes: readonly Node[]): void {
  for (const [index, node] of nodes.entries()) {
    const old = parent.childNodes[index];
    if (old === undefined) parent.append(node);
    else if (old instanceof HTMLElement && node instanceof HTMLElement && isAlike(old, node)) {
      old.onclick = node.onclick;
      if (old instanceof HTMLInputElement && node instanceof HTMLInputElement) {
        Object.assign(old, { checked: node.checked, indeterminate: node.indeterminate });
      }
      patch(old, [...node.childNodes]);
    } else if (!old.isEqualNode(node)) old.replaceWith(node);
  }
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

function isAlike(one: Element, other: Element): boolean {
  return one.cloneNode().isEqualNode(other.cloneNode());
}

function fill<Made extends Element>(element: Made, attributes: Attributes, children: Child[]): Made {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}
