- id: ptolab-check
  name: ptolab check
  description: Find races, hangs and bad accesses in PTO kernels
  entry: ptolab check
  language: python
  files: \.pto$
  require_serial: true
- id: ptolab-check-cpp
  name: ptolab check (C++)
  description: The same for kernels in C++. Set `files` to leave out host code.
  entry: ptolab check
  language: python
  additional_dependencies: [".[cpp]"]
  files: \.(cpp|cce)$
  require_serial: true
