groups:
  databases: 'G@roles:db'
files:
  - {path: 'postgres/**', allow: 'N@databases'}
  - {path: '**', allow: '*'}
tests:
  - {minion: web01, can: ['salt://motd'], cannot: ['salt://postgres/server.key']}
