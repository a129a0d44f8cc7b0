package bmc

import (
	"context"
	"net"

	ipmibmc "github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
)

func (b *BMC) startEmbedded(ctx context.Context, password string) (stop func(), err error) {
	const userID, lanChannel = 2, 1
	controller := ipmibmc.New(ipmibmc.DeviceInfo{IPMIVersion: 0x20}, [16]byte{}, hardware{mock.New(), b})
	user, err := controller.Users.Add(userID, Username)
	if err != nil {
		return nil, err
	}
	user.SetPassword([]byte(password))
	user.Enabled = true
	user.ChannelAccess[lanChannel] = ipmibmc.UserChannelAccess{MaxPrivilege: ipmibmc.PrivilegeLevelAdministrator, Enabled: true}

	var conn *net.UDPConn
	err = b.lab.Wait(ctx, func() (err error) { // for the last run's port to be free
		conn, err = b.Host.ListenUDP(firmwareAddr)
		return err
	})
	if err != nil {
		return nil, err
	}
	srv := server.NewServer(controller, udp.Wrap(conn))
	serving, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := srv.Serve(serving); serving.Err() == nil {
			b.lab.Check(err)
		}
	}()
	return func() {
		cancel()
		srv.Close()
		<-done
	}, nil
}

// hardware is the library's mock, with the power wired to a lab host.
type hardware struct {
	hal.HAL
	bmc *BMC
}

func (h hardware) Chassis() hal.ChassisHAL { return chassis{h.HAL.Chassis(), h.bmc} }

type chassis struct {
	hal.ChassisHAL
	bmc *BMC
}

func (c chassis) PowerState(context.Context) (bool, error) { return c.bmc.server.Powered(), nil }

func (c chassis) SetPower(_ context.Context, on bool) error {
	c.bmc.setPower(on)
	return nil
}

func (c chassis) PowerCycle(context.Context) error {
	c.bmc.setPower(false)
	c.bmc.setPower(true)
	return nil
}
