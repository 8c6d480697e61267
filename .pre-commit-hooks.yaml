- id: ptolab-check
  name: ptolab check
  description: Find races, hangs and bad accesses in PTO kernels
  entry: ptolab check
  language: python
  files: \.pto$
  require_serial: true
