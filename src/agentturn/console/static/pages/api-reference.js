// Starts Swagger UI, which a package supplies.

const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);
window.SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#reference",
  deepLinking: false, // it puts links inside buttons, which a screen reader cannot use
  validatorUrl: null, // or it would send the document's address to another host
});
