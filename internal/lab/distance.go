package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/vishvananda/netlink"
)

// Distance adds roundTrip, half in each direction, between the host and the
// switch of n. It lasts for this boot, in which the faults that drop frames no
// longer apply to that cable. It is done in user space because many kernels
// lack netem.
func (h *Host) Distance(n Network, roundTrip time.Duration) error {
	b, err := h.current()
	if err != nil {
		return err
	}
	f, port := h.lab.fabric, b.ports[n]
	// The host's cable leaves the switch, and an extension takes its place.
	extension := netlink.NewVeth(f.newLink(fmt.Sprintf("far%d", port.Attrs().Index)))
	extension.MasterIndex, extension.Flags, extension.PeerName = f.bridges[n], net.FlagUp, extension.Name+"-end"
	if err := f.netlink.LinkAdd(extension); err != nil {
		return err
	}
	end, err := f.netlink.LinkByName(extension.PeerName)
	if err != nil {
		return err
	}
	if err := errors.Join(f.netlink.LinkSetUp(end), f.netlink.LinkSetNoMaster(port)); err != nil {
		return err
	}
	var taps [2]*os.File
	for i, link := range []netlink.Link{port, end} {
		if taps[i], err = f.tap(link); err != nil {
			return fmt.Errorf("tap %s: %w", link.Attrs().Name, err)
		}
		h.lab.Defer(func() { taps[i].Close() })
	}
	go forwardLate(taps[0], taps[1], roundTrip/2)
	go forwardLate(taps[1], taps[0], roundTrip/2)
	h.note(fmt.Sprintf("is %v away", roundTrip))
	return nil
}

// forwardLate copies frames, in order, until from is closed.
func forwardLate(from, to *os.File, delay time.Duration) {
	type frame struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan frame, 4096)
	defer close(inFlight)
	go func() {
		for f := range inFlight {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // lost, as on a cable that is unplugged
		}
	}()
	readFrames(from, func(data []byte) { inFlight <- frame{data, time.Now().Add(delay)} })
}
