// Showing what is in a document. Pictures are only ever the source of an `img`, where no script runs.

import { get, url } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { empty, table } from "./widgets.js";

/** Where a document's `preview`, `picture` and `content` are to be had. */
export const inRun = (run, { stream, key, round }) => ({ base: `runs/${run}`, query: { stream, key, round } });

export const download = (place) => url(`${place.base}/content`, place.query);

const picture = (place, side) => url(`${place.base}/picture`, { ...place.query, side });

const LARGEST_THUMBNAIL = 4 << 20;

export function thumbnail(run, document) {
  const kind = h("span.kind", document.directory ? "dir" : document.extension.slice(1, 7) || "·");
  const box = h("span.thumb", kind);
  if (document.may_be_picture && (document.extension === ".npy" || document.size <= LARGEST_THUMBNAIL)) {
    const image = h("img", { alt: "", loading: "lazy", onload: () => kind.remove(), onerror: () => image.remove() });
    image.src = picture(inRun(run, document), 256);
    box.append(image);
  }
  return box;
}

const note = (text) => text && h("p.note", text);

const VIEWS = {
  async picture(preview, place) {
    const image = h("img", { src: picture(place), alt: place.query.key ?? "" });
    const isDecoded = await image.decode().then(() => true, () => false);
    if (!isDecoded) throw new Error("The picture did not come, or the browser cannot show it. Download it to open it elsewhere.");
    // What was clicked stays under the pointer. A key has no place, and gets the middle.
    const onclick = ({ detail, offsetX, offsetY }) => {
      const [across, down] = detail ? [offsetX / image.clientWidth, offsetY / image.clientHeight] : [0.5, 0.5];
      frame.classList.toggle("zoomed");
      frame.scrollTo(across * (frame.scrollWidth - frame.clientWidth), down * (frame.scrollHeight - frame.clientHeight));
    };
    const frame = h(".picture", { onclick }, image);
    image.classList.toggle("coarse", image.naturalWidth < 200);
    return [frame, note(preview.note)];
  },
  text: (preview) => [preview.text ? h("pre", preview.text) : empty("This document is empty"), note(preview.note)],
  table({ columns, rows, note: remark }) {
    const isNumeric = (at) => rows.every((row) => !Number.isNaN(Number(row[at] ?? "")));
    // The space keeps a column's own `>` from being taken for the mark of numbers.
    return [table(columns.map((name, at) => (isNumeric(at) ? ">" : " ") + name), rows), note(remark)];
  },
  directory({ files, note: remark }, place) {
    const inner = h(".inner");
    const open = async (path) => {
      const file = { ...place, query: { ...place.query, path } };
      fill(inner, h(".heading", h("h3", path), h("a.button", { href: download(file) }, "Download")), await previewOf(file));
      inner.scrollIntoView({ block: "nearest" });
    };
    const row = ({ path, size }) =>
      size == null ? [`${path}/`, ""] : [h("button.plain", { onclick: () => open(path) }, path), format.size(size)];
    return [table(["File", ">Size"], files.map(row)), note(remark), inner];
  },
  none: (preview) => empty("No preview", preview.note),
};

/** Resolves when it is ready to be shown, its picture decoded. If that fails, it has the class `broken`. */
export async function previewOf(place) {
  try {
    const preview = await get(`${place.base}/preview`, place.query);
    return h(`.preview.of-${preview.kind}`, await VIEWS[preview.kind](preview, place));
  } catch (error) {
    return h(".preview.broken", empty("No preview", error.message));
  }
}
