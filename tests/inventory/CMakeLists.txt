deployment_test(inventory_test inventory_test.py)
deployment_test(needs_test needs_test.py shipped)
