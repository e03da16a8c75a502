-- Restarts the run's clock, whichever lanes were waiting.
-- In: id. Out: ok or stopped. Events: resumed, warning, terminated.
return require('once')(require('pauses').resume)
