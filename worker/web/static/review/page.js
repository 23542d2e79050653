// What the server says of the result on this page, and what the tab remembers of it.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export const setup = JSON.parse(one("#result").dataset.setup);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The tab's storage outlasts a reload and a new login, and leaves nothing on a shared computer.
export function remembered(name) {
  const key = `${setup.user}: ${name}`;
  return {
    get: () => JSON.parse(sessionStorage.getItem(key)),
    set: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
    forget: () => sessionStorage.removeItem(key),
  };
}
