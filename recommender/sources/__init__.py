"""Where usage comes from: the metrics API, the external metrics API and Prometheus."""
