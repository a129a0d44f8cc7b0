//go:build interop

package awsip

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInteropAddressesMoveOnMoto(t *testing.T) {
	moto, ctx := ec2test.StartMoto(t), t.Context()
	_, eniA := moto.Launch(t, "a")
	_, eniB := moto.Launch(t, "b")
	configure := func(raw map[string]string) param.Values {
		raw["endpoint"], raw["interfaces"] = moto.URL, "a="+eniA+",b="+eniB
		return values(t, raw)
	}
	// failOver returns a's driver, which still believes that it holds the address.
	failOver := func(t *testing.T, v param.Values, pointsAt func(eni string) bool) *driver {
		if problems := Kind.CheckHost(ctx, v); len(problems) > 0 {
			t.Fatal(problems)
		}
		a, b := newDriver(host(t, "a"), v), newDriver(host(t, "b"), v)
		for i, d := range []*driver{a, a, b} {
			eni := v.Table("interfaces")[d.host.Node]
			wantError(t, start(t, d, uint64(i+1)), "")
			if !pointsAt(eni) {
				t.Fatalf("start %d left it elsewhere than %s", i+1, eni)
			}
			wantState(ctx, t, d, resources.Active)
		}
		return a
	}

	// moto leaves a reassigned address on both interfaces, so only its arrival can be seen.
	t.Run("private", func(t *testing.T) {
		failOver(t, configure(map[string]string{}), func(eni string) bool {
			out := must(moto.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{eni}}))
			return slices.ContainsFunc(out.NetworkInterfaces[0].PrivateIpAddresses, func(a types.NetworkInterfacePrivateIpAddress) bool {
				return *a.PrivateIpAddress == "10.0.1.100"
			})
		})
	})

	t.Run("elastic", func(t *testing.T) {
		if problems := Kind.CheckHost(ctx, configure(map[string]string{"mode": "elastic", "address": "192.0.2.9"})); len(problems) != 1 {
			t.Errorf("an address that was never allocated gives %v", problems)
		}
		address := must(moto.AllocateAddress(ctx, &ec2.AllocateAddressInput{Domain: types.DomainTypeVpc}))
		a := failOver(t, configure(map[string]string{"mode": "elastic", "address": *address.PublicIp}), func(eni string) bool {
			return aws.ToString(must(moto.DescribeAddresses(ctx, nil)).Addresses[0].NetworkInterfaceId) == eni
		})
		wantState(ctx, t, a, resources.Unknown)
	})

	t.Run("route", func(t *testing.T) {
		var tables []string
		for range 2 {
			tables = append(tables, *must(moto.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: &moto.VPC})).RouteTable.RouteTableId)
		}
		v := configure(map[string]string{"mode": "route", "address": "192.168.0.100", "route_tables": tables[0] + "," + tables[1]})
		checkSources := func(on bool) {
			for _, eni := range []string{eniA, eniB} {
				must(moto.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
					NetworkInterfaceId: &eni, SourceDestCheck: &types.AttributeBooleanValue{Value: &on}}))
			}
		}
		checkSources(true)
		wantError(t, start(t, newDriver(host(t, "a"), v), 1), "--no-source-dest-check")
		checkSources(false)
		a := failOver(t, v, func(eni string) bool {
			var found int
			for _, table := range must(moto.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: tables})).RouteTables {
				for _, r := range table.Routes {
					if aws.ToString(r.DestinationCidrBlock) == "192.168.0.100/32" && aws.ToString(r.NetworkInterfaceId) == eni {
						found++
					}
				}
			}
			return found == len(tables)
		})
		wantState(ctx, t, a, resources.Unknown)
	})
}
