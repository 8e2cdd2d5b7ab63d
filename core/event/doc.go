// Package event applies a gate's rules to what HTTP middleware cannot see: the
// events on a WebSocket or Socket.IO connection, and TCP connections. It knows
// no socket library.
//
// Make one [Sockets] at start-up, open a [Guard] at each handshake, and pass
// each event through it. For TCP, wrap the listener with [Listen].
//
// An event meets its rules in this order: the rate, with any Wait; then the
// slot, with its Queue; then its handler. A Timeout covers all three.
package event
