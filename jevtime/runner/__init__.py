"""Making a run. `rules/` decides, the coordinator gives the orders, and workers send.

Workers are processes of their own, so nothing that the coordinator does can delay a request.
"""
