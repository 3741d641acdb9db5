// Numbers as they come from the server, and as they are written.

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

export function unpack({ type, data }) {
  return new ARRAYS[type]((Uint8Array.fromBase64?.(data) ?? decode(data)).buffer);
}

function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// 64-bit integers arrive as BigInt, which keeps their digits but can't be drawn.
export function drawable(values) {
  return typeof values[0] === "bigint" ? Float64Array.from(values, Number) : values;
}

// The values that aren't masked. `counted` has a flag for each, or is null if none is masked.
export function countedOf(values, counted) {
  return counted ? values.filter((_, i) => counted[i]) : values;
}

// One element, in the fewest digits that tell it from every other value of its type.
export function exactText(values, i) {
  const value = values[i];
  if (values instanceof Float32Array && Number.isFinite(value)) {
    for (let digits = 1; digits <= 9; digits++) {
      const short = Number(value.toPrecision(digits));
      if (Math.fround(short) === value) return signed(short);
    }
  }
  return signed(value);
}

export function shortText(value) {
  const isWhole = Math.abs(value) >= 1e3 && Math.abs(value) < 1e6;
  const short = isWhole ? Math.round(value) : Number(value.toPrecision(3));
  const size = Math.abs(short);
  return signed(size >= 1e6 || (size && size < 1e-3) ? short.toExponential() : short);
}

export function signed(value) {
  return String(value).replace("Infinity", "Inf").replace("e+", "e").replaceAll("-", "−");
}

export function indexText(index) {
  return `[${index.join(", ")}]`;
}

/** The range of the finite values, and which other kinds there are. */
export function survey(...arrays) {
  let [low, high, hasNan, hasInf] = [Infinity, -Infinity, false, false];
  for (const values of arrays) {
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      if (Number.isFinite(value)) {
        if (value < low) low = value;
        if (value > high) high = value;
      } else if (Number.isNaN(value)) hasNan = true;
      else hasInf = true;
    }
  }
  const hasFinite = low <= high;
  return { low: hasFinite ? low : 0, high: hasFinite ? high : 0, hasFinite, hasNan, hasInf };
}

export function finiteRange(...arrays) {
  const { low, high } = survey(...arrays);
  return [low, high];
}
