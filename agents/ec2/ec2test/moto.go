package ec2test

import (
	"bufio"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/param"
)

// Moto is a running moto emulator with one VPC, 10.0.0.0/16, and one subnet, 10.0.1.0/24.
type Moto struct {
	*awsclient.Client
	URL, VPC, Subnet string
}

var listening = regexp.MustCompile(`Running on (http://\S+?:\d+)`)

// StartMoto calls Isolate, and runs moto on loopback until the test ends.
func StartMoto(t *testing.T) Moto {
	t.Helper()
	Isolate()
	cmd := exec.Command(repo.Tool(t, "moto", "moto_server"), "-H", "127.0.0.1", "-p", "0")
	// botocore takes an empty variable for a value.
	cmd.Env = slices.DeleteFunc(slices.Clone(Environment), func(setting string) bool { return strings.HasSuffix(setting, "=") })
	cmd.Env = append(cmd.Env, "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	// Pdeathsig follows the thread that forks, and a lab destroys threads that are free.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var m Moto
	for lines := bufio.NewScanner(log); m.URL == ""; {
		if !lines.Scan() {
			t.Fatal("moto ended before it listened")
		}
		t.Log(lines.Text())
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			m.URL = match[1]
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	if m.Client, err = awsclient.New(t.Context(), param.Values{"region": Region, "endpoint": m.URL}); err != nil {
		t.Fatal(err)
	}
	vpc, err := m.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: aws.String("10.0.0.0/16")})
	if err != nil {
		t.Fatal(err)
	}
	subnet, err := m.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{VpcId: vpc.Vpc.VpcId, CidrBlock: aws.String("10.0.1.0/24")})
	if err != nil {
		t.Fatal(err)
	}
	m.VPC, m.Subnet = *vpc.Vpc.VpcId, *subnet.Subnet.SubnetId
	return m
}

// Launch starts an instance with the given Name tag, and returns its id and its
// network interface's.
func (m Moto) Launch(t *testing.T, name string) (id, eni string) {
	t.Helper()
	out, err := m.RunInstances(t.Context(), &ec2.RunInstancesInput{
		ImageId: aws.String("ami-12345678"), MinCount: aws.Int32(1), MaxCount: aws.Int32(1), SubnetId: &m.Subnet,
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeInstance, Tags: []types.Tag{{Key: aws.String("Name"), Value: &name}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return *out.Instances[0].InstanceId, *out.Instances[0].NetworkInterfaces[0].NetworkInterfaceId
}
