package luascripts

// Assemble returns a script with another main program than driver.lua.
var Assemble = assemble
