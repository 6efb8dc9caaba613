version: 1
disable_existing_loggers: false
handlers:
  console:
    class: logging.StreamHandler
root:
  level: WARNING
  handlers: [console]
loggers:
  wsod_lightning:
    level: INFO
