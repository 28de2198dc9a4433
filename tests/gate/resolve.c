/* Prints the first half of a name's IPv4 address, as this C library finds it. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
    struct addrinfo wanted = {.ai_family = AF_INET}, *found;
    if (argc != 2 || getaddrinfo(argv[1], NULL, &wanted, &found) != 0) return 1;
    unsigned char *address = (unsigned char *)&((struct sockaddr_in *)found->ai_addr)->sin_addr;
    printf("%d.%d\n", address[0], address[1]);
    return 0;
}
