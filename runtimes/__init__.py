"""The untrusted side: runs only inside an agent sandbox, and never imports `gateway`."""
