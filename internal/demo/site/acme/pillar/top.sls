base:
  '*':
    - common
  'G@roles:db':
    - database
