"""The controller, which turns accounts into namespaces and jobs into pods.

Each part imports only those below it:

    cli                                    the command line
    manager                                all of the wiring
    leader_election, controller_metrics    what the process needs besides its work
    usage/                                 the usage ledger
    jobs/, tenants/                        the two reconcilers
    informers/                             the caches of nodes and limits, which both read
    scheduler/, base/                      the pure scheduler; settings, the work queue and disk calls
"""
