// In a frame from another site, as in some notebooks, a browser may throw at any mention of its
// storage. This runs before Dash and our modules, and gives them one that lasts until a reload.

for (const name of ["localStorage", "sessionStorage"]) {
  try {
    window[name].getItem("onnxstep");
  } catch {
    const items = new Map();
    const value = {
      getItem: (key) => items.get(key) ?? null,
      setItem: (key, item) => void items.set(key, String(item)),
      removeItem: (key) => void items.delete(key),
    };
    Object.defineProperty(window, name, { value });
  }
}
