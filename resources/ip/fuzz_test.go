package ip

import (
	"maps"
	"net/netip"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func FuzzViewHoldsWhatWasAddedAndNotRemoved(f *testing.F) {
	f.Add([]byte{0b0001, 0b0011, 0b0101, 0b0000, 0b1001, 0b1001, 0b10001})
	f.Fuzz(func(t *testing.T, events []byte) {
		v, want := newView(), map[placement]bool{}
		for _, event := range events {
			addr, kind := netip.AddrFrom4([4]byte{192, 0, 2, event >> 4}), unix.RTM_DELADDR
			if event&0b1000 != 0 {
				addr = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 15: event >> 4})
			}
			p := placement{1 + int(event&0b10), netip.PrefixFrom(addr, 24+int(event&0b100))}
			if delete(want, p); event&1 != 0 {
				kind, want[p] = unix.RTM_NEWADDR, true
			}
			request := nl.NewNetlinkRequest(kind, 0)
			request.Data = p.message()
			messages, err := syscall.ParseNetlinkMessage(request.Serialize())
			if err != nil {
				t.Fatal(err)
			}
			v.apply(messages[0])
		}
		got, count := map[placement]bool{}, 0
		for addr, on := range v.placed {
			for _, p := range on {
				got[p] = v.own[addr]
				count++
			}
		}
		if !maps.Equal(got, want) || count != len(want) || len(v.own) != len(v.placed) {
			t.Errorf("the view holds %v, want %v", v.placed, want)
		}
	})
}
