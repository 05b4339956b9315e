// The shell commands that do what a job did.
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
// To curl, a comma or semicolon ends a file's name unless that is in double quotes.
const fileField = (field, name) => `${field}=@${/[,;"]/.test(name) ? JSON.stringify(name) : name}`;
const asPath = (name) => (name.startsWith("-") ? `./${name}` : name);

function givenOptions({ verify, accuracy, compiler, max_compiles, ...options }) {
  if (max_compiles !== 120) options.max_compiles = max_compiles;
  if (compiler !== "auto") options.compiler = compiler;
  if (accuracy !== "rounding") options.accuracy = accuracy;
  const isGiven = (name, value) => value && (name === "passes" || typeof value !== "object" || Object.keys(value).length);
  const defaults = { enabled: true, runs: 3, seed: 0, rtol: null, atol: null };
  const changed = Object.entries(verify).filter(([name, value]) => value !== defaults[name]);
  const given = Object.entries(options).filter(([name, value]) => isGiven(name, value));
  return Object.fromEntries(changed.length ? [...given, ["verify", Object.fromEntries(changed)]] : given);
}

export function cliCommand({ model, options, samples }) {
  const each = (flag, values) => (values ?? []).flatMap((value) => [flag, value]);
  const pairs = (given) => Object.entries(given).map(([name, sizes]) => `${name}=${sizes}`);
  const words = [
    "shapewright", "optimize", asPath(model), "-o", `rewritten-${model}`,
    ...each("--target", options.target ? [options.target.name ? "profile.json" : options.target] : []),
    ...each("--compiler", givenOptions(options).compiler ? [options.compiler] : []),
    ...each("--max-compiles", givenOptions(options).max_compiles === undefined ? [] : [String(options.max_compiles)]),
    ...each("--pass", options.passes),
    ...each("--skip", options.passes?.length === 0 && !options.target ? ["normalize"] : options.skip),
    ...each("--keep", options.keep),
    ...each("--input-shape", pairs(options.input_shapes)),
    ...each("--dim", pairs(options.dims)),
    ...each("--cut-at", options.cut_at),
    ...each("--opset", options.opset ? [String(options.opset)] : []),
    ...each("--accuracy", givenOptions(options).accuracy ? [options.accuracy] : []),
    ...each("--samples", samples.map(asPath)),
    ...(options.strict ? ["--strict"] : []),
    ...Object.entries(givenOptions(options).verify ?? {}).flatMap(([name, value]) =>
      name === "enabled" ? ["--no-verify"] : [`--${name}`, String(value)]),
  ];
  return words.map(quoted).join(" ");
}

export function curlCommand({ model, options, companions, samples }, needsKey) {
  const files = [fileField("model", model), ...companions.map((name) => fileField("files", name)), ...samples.map((name) => fileField("samples", name))];
  const given = givenOptions(options);
  const words = [
    "curl", "--fail-with-body", new URL("v1/optimize", location.href).href, "-o", "result.zip",
    ...files.flatMap((field) => ["-F", field]),
    ...(Object.keys(given).length ? ["--form-string", `options=${JSON.stringify(given)}`] : []),
  ];
  return words.map(quoted).join(" ") + (needsKey ? ' -H "Authorization: Bearer $SHAPEWRIGHT_API_KEY"' : "");
}
