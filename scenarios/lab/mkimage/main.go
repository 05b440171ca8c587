// Mkimage packs files of this machine, and the shared libraries that they need, into an image
// archive that containerd and Docker can load.
//
//	mkimage -name NAME -o OUT.tar [flags] PATH[:PATH_IN_IMAGE]...
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var (
	imageName  = flag.String("name", "", "the image's name and tag")
	output     = flag.String("o", "", "the archive to write")
	entrypoint = flag.String("entrypoint", "[]", "the entry point, as a JSON list")
	stopSignal = flag.String("stop-signal", "", "the signal that stops the container")
	user       = flag.String("user", "", "the user to run as")
	arch       = flag.String("arch", runtime.GOARCH, "the architecture of the files")
	withShell  = flag.Bool("shell", false, "add busybox, and the folders that servers write to")
	usrLinks   = flag.Bool("usr-links", false, "add the links that make a whole system of this machine's /usr, once that is mounted")
)

func main() {
	flag.Parse()
	if err := pack(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func pack(paths []string) error {
	tag, err := name.NewTag(*imageName)
	if err != nil {
		return fmt.Errorf("-name: %w", err)
	}
	config := v1.Config{Env: []string{"PATH=/bin:/usr/bin:/usr/sbin"}, StopSignal: *stopSignal, User: *user}
	if err := json.Unmarshal([]byte(*entrypoint), &config.Entrypoint); err != nil {
		return fmt.Errorf("-entrypoint: %w", err)
	}
	files, err := archive(paths)
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image,
		&v1.ConfigFile{OS: "linux", Architecture: *arch, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(*output, tag, image)
}

type entry struct {
	header tar.Header
	data   []byte
}

func file(data []byte) entry {
	return entry{tar.Header{Mode: 0o755, Size: int64(len(data))}, data}
}

func link(target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Linkname: target}}
}

func addUsrLinks(entries map[string]entry) {
	for _, folder := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		entries[folder] = link("usr" + folder)
	}
	alternatives, _ := filepath.Glob("/etc/alternatives/*") // the pattern is well formed
	for _, path := range alternatives {
		if target, err := os.Readlink(path); err == nil {
			entries[path] = link(target)
		}
	}
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func archive(paths []string) ([]byte, error) {
	entries := map[string]entry{
		"/etc/passwd": file([]byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
		"/etc/group":  file([]byte("root:x:0:\nnogroup:x:65534:\n")),
	}
	if *withShell {
		paths = append(paths, "/bin/busybox")
		for _, applet := range strings.Fields("sh sleep cat chmod kill head test touch ls mv rm wget uname") {
			entries["/bin/"+applet] = link("busybox")
		}
	}
	if *usrLinks {
		addUsrLinks(entries)
	}
	if *withShell || *usrLinks {
		for _, folder := range []string{"/tmp", "/run", "/var/log/nginx", "/var/lib/nginx"} {
			entries[folder] = entry{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o1777}}
		}
	}
	for _, path := range paths {
		source, target, renamed := strings.Cut(path, ":")
		if !renamed {
			target = source
		}
		sources := map[string]string{target: source}
		// ldd fails on static programs and on data files, which need no libraries, and is absent on macOS.
		listing, _ := exec.Command("ldd", source).Output()
		for _, library := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
			sources[library[1]] = library[1]
		}
		for target, source := range sources {
			data, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			entries[target] = file(data)
		}
	}

	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		e := entries[path]
		e.header.Name = strings.TrimPrefix(path, "/")
		if err := writer.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return out.Bytes(), err
}
