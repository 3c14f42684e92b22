"""Slim typed views of Kubernetes objects. No I/O."""
