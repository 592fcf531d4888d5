// Hides what a card says about the model's values and files, where a person's edit has replaced them.

import { isChanged } from "./arguments.js";

// `fields` are the call's arguments as they will run, or none if it is not being edited.
export function hideOutdated(part, fields) {
  const changed = new Map(fields.filter(isChanged).map((field) => [field.dataset.name, field.value]));
  for (const row of part.querySelectorAll(".sources [data-argument]")) {
    const text = changed.get(row.dataset.argument);
    const isEdited = text !== undefined;
    // A warning stays for as long as its value does.
    const staysDoubtful = () => row.matches(".doubtful") && [...row.querySelectorAll("code")].some((value) => text.includes(value.textContent));
    setHidden(row, row.matches(".own-edit") ? !isEdited : isEdited && !staysDoubtful());
  }
  for (const file of part.querySelectorAll("[data-path]")) {
    const isNamedIn = (version) => fields.some((field) => field[version].includes(file.dataset.path));
    setHidden(file, isNamedIn("defaultValue") && !isNamedIn("value"));
  }
}

const setHidden = (element, isHidden) => element.toggleAttribute("hidden", isHidden);
