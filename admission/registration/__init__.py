"""How others find the webhook: its MutatingWebhookConfiguration and its status Lease."""
