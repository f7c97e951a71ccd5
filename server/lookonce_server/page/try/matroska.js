// Browsers play a WebM or MKV file that is cut short as if it were whole. Its header gives its true length.

const [EBML, SEGMENT] = [0x1a45dfa3, 0x18538067];
const HEADER_BYTES = 256;

export async function isCutShort(file) {
  const bytes = new Uint8Array(HEADER_BYTES);
  bytes.set(new Uint8Array(await file.slice(0, HEADER_BYTES).arrayBuffer()));
  return endOf(bytes, endOf(bytes, 0, EBML), SEGMENT) > file.size;
}

// Where the element at `start` ends. That is NaN if it has another id, or no size, as in a live recording.
function endOf(bytes, start, id) {
  const numberIn = (digits) => digits.reduce((sum, each) => 256 * sum + each, 0);
  if (numberIn(bytes.slice(start, start + 4)) !== id) return NaN;
  // The size's leading zero bits say how many more bytes it has.
  const length = Math.clz32(bytes[start + 4]) - 23;
  const size = bytes.slice(start + 4, start + 4 + length);
  size[0] &= 0xff >> length;
  const isUnknown = size.every((each, index) => each === (index ? 0xff : 0xff >> length));
  return isUnknown ? NaN : start + 4 + length + numberIn(size);
}
