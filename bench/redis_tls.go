package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bench/internal/process"
)

// startRedisWithTLS starts a Redis that also has a TLS port, and returns it with a client for that port.
func startRedisWithTLS(ctx context.Context, dir string) (*redisServer, *redis.Client, error) {
	file := filepath.Join(dir, "redis.pem")
	roots, certErr := writeCertificate(file)
	addr, addrErr := process.FreeAddr()
	if err := errors.Join(certErr, addrErr); err != nil {
		return nil, nil, err
	}
	_, port, _ := net.SplitHostPort(addr)
	server, err := startRedis(ctx, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	if err != nil {
		return nil, nil, err
	}
	return server, redis.NewClient(&redis.Options{Addr: addr, TLSConfig: &tls.Config{RootCAs: roots}}), nil
}

// writeCertificate writes a self-signed certificate for loopback with its key, and returns a pool that trusts it.
func writeCertificate(file string) (*x509.CertPool, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return roots, os.WriteFile(file, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)
}
