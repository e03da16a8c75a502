-- Stops the run's clock while a lane waits for a person.
-- In: id, lane. Out: ok or stopped. Events: paused, warning, terminated.
return require('once')(require('pauses').pause)
