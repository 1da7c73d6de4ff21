"""The sandbox's gateway: the only container that has a way out, and the only name server of the others.

    task --lookup--> names         gives each outside name an address of its own, which the gateway holds
    task --connect-> switchboard   pipes an open host, refuses the rest, or hands HTTP to
                     web           which answers from replies, recordings or a service
    task --other---> packets       notes attempts on ports where nothing listens
    host ----------> control       sets the policy and reads the journal

The gateway forwards no packets. Something leaves only if `switchboard` or `upstream` opens a connection for it.
"""
