// Swagger UI, with pictures and reports shown as what they are, and uploads that send what is seen.

const results = ({ React }) => {
  const link = (href, words, more) =>
    React.createElement("p", null, React.createElement("a", { href, target: "_blank", ...more }, words));
  const shown = (Original, props) => {
    const { content, contentType = "", url } = props;
    if (typeof content !== "string") return React.createElement(Original, props);
    const name = new URL(url, location.href).pathname.split("/").pop();
    const saved = `data:${contentType.split(";")[0]};charset=utf-8,`;
    if (contentType.startsWith("image/svg") || contentType.startsWith("text/html")) {
      const view = contentType.startsWith("image/")
        ? React.createElement("img", { src: saved + encodeURIComponent(content), alt: name, width: "100%" })
        : React.createElement("iframe", { srcDoc: content, sandbox: "", title: name, width: "100%", height: 700 });
      return [link(saved + encodeURIComponent(content), `Download ${name}`, { download: name }), view];
    }
    const job = /^{\s*"id":\s*"([\w-]+)",\s*"kind"/.exec(content);
    return [job && link(`/jobs/${job[1]}`, "See this job on its page"), React.createElement(Original, props)];
  };
  return { wrapComponents: { responseBody: (Original) => (props) => shown(Original, props) } };
};

// Replaces Swagger UI's $ref resolver, which for OpenAPI 3.1 parses and normalizes the whole document
// again, with every operation opened so far inlined, each time that an operation is opened.
// This document's references are local and acyclic, so each is resolved once and its result shared.
const localReferences = ({ Im, getSystem }) => {
  const resolvedSchemas = new Map();
  const getNode = (path) => getSystem().specSelectors.specJson().getIn(path);
  const resolveNode = (node) => {
    if (!Im.Map.isMap(node) && !Im.List.isList(node)) return node;
    const reference = Im.Map.isMap(node) && node.get("$ref");
    if (!reference) return node.map(resolveNode);
    if (!resolvedSchemas.has(reference)) {
      const schema = resolveNode(getNode(reference.split("/").slice(1)));
      resolvedSchemas.set(reference, schema.set("$$ref", reference));
    }
    return resolvedSchemas.get(reference).merge(node.delete("$ref").map(resolveNode));
  };
  // Deferred, because components request a subtree while React renders them.
  const requestResolvedSubtree = (_, { specActions }) => (path) =>
    queueMicrotask(() => specActions.updateResolvedSubtree(path, resolveNode(getNode(path))));
  return { statePlugins: { spec: { wrapActions: { requestResolvedSubtree } } } };
};

// Swagger UI would keep the last answer on screen when it declines to send a request.
let executing = null;
document.addEventListener("click", ({ target }) => {
  if (!target.matches(".execute")) return;
  executing = target.closest(".opblock");
  const path = executing.querySelector("[data-path]").dataset.path;
  const method = executing.querySelector(".opblock-summary-method").textContent.toLowerCase();
  ui.specActions.clearResponse(path, method);
}, true);

// Its own copy of a form's file outlives the chooser, or is the word "string".
const withTheChosenFile = (request) => {
  if (request.body instanceof FormData) {
    const file = executing.querySelector("input[type=file]").files[0];
    request.body.delete("file");
    if (file) request.body.append("file", file);
  }
  return request;
};

// So the service is left to say that a file is missing.
const withOptionalFiles = (description) => {
  for (const operations of Object.values(description.paths)) {
    delete operations.post?.requestBody?.content["multipart/form-data"]?.schema.required;
  }
  return description;
};

let ui;
fetch("/openapi.json").then((answer) => answer.json()).then((description) => {
  ui = SwaggerUIBundle({
    spec: withOptionalFiles(description),
    dom_id: "#swagger-ui",
    deepLinking: true,
    plugins: [results, localReferences],
    requestInterceptor: withTheChosenFile,
    defaultModelsExpandDepth: 0,
    validatorUrl: null,
    syntaxHighlight: false, // it would freeze the page on a large coreset
  });
});
