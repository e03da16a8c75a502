-- Gives up an attempt's lease and its hold, so that another attempt can begin at once.
-- In: a report. Out: ok or stopped. Events: warning, warning_cleared, terminated.
local renewal = require('renewal')

local stopped = renewal(0, 0)
return stopped
