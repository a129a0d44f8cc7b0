// Package guards gives real daemons in the lab input that they must refuse:
// packets, connections, requests of an unprivileged user, and configurations
// made with the witness's key. The HTTP listener's flood test is in internal/web.
package guards
