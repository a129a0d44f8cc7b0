package lab

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"
)

// EchoProgram is the path, on every host, of the service that a Probe talks to.
// One can run on a host, and it answers on all of the host's addresses.
const EchoProgram = binDir + "/" + echoRole

const echoPort = 7000

// Server identifies one run of EchoProgram.
type Server struct {
	Host    string
	Token   uint64 // its PICKET_TOKEN, or 0
	Started int64  // in Unix nanoseconds; tells a restart from the same process
}

// echo is the datagram: a probe fills in Seq, and the service adds the rest.
type echo struct {
	Seq int
	Server
}

// burstBuffer holds the probes that pile up while one end is frozen.
const burstBuffer = 4 << 20

func runEcho() (err error) {
	self := Server{Started: time.Now().UnixNano()}
	if self.Host, err = os.Hostname(); err != nil {
		return err
	}
	if token := os.Getenv("PICKET_TOKEN"); token != "" {
		if self.Token, err = strconv.ParseUint(token, 10, 64); err != nil {
			return fmt.Errorf("PICKET_TOKEN: %w", err)
		}
	}
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: echoPort})
	if err != nil {
		return err
	}
	if err := conn.SetReadBuffer(burstBuffer); err != nil {
		return err
	}
	buf := make([]byte, 512)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		if err != nil {
			return err
		}
		var probe echo
		if json.Unmarshal(buf[:n], &probe) != nil {
			continue
		}
		reply, err := json.Marshal(echo{probe.Seq, self})
		if err != nil {
			return err
		}
		_, _ = conn.WriteToUDPAddrPort(reply, from) // the probe counts what is lost
	}
}
