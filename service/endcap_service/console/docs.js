// Starts Swagger UI for /docs. Its validator is a service on another host, so it is off.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null });
