// Reading a call's arguments from the fields in which a person has edited them.

export function validJson(name, field) {
  try {
    JSON.parse(field.value);
  } catch {
    throw new Error(`${name} is not valid JSON.`);
  }
  return field.value;
}

function linesOf(field) {
  return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
}

export function isChanged(field) {
  return field.value !== field.defaultValue;
}

// As JSON text, never as values: JavaScript would round a long number.
export function editedArguments(editor) {
  const pairs = [...editor.querySelectorAll("textarea[data-exact]")].map((field) => {
    const { name, exact } = field.dataset;
    if (!isChanged(field)) return `${name}: ${exact}`;
    if (exact.startsWith('"')) return `${name}: ${JSON.stringify(field.value)}`;
    if ("lines" in field.dataset) return `${name}: ${JSON.stringify(linesOf(field))}`;
    return `${name}: ${validJson(name, field)}`;
  });
  return `{${pairs.join(", ")}}`;
}
