# Brings each item up to its target. The policy refuses a large adjustment.
targets = {"bolt": 50, "nut": 500}
stock = {}
for sku, target in targets.items():
    have = inventory_show(sku)
    try:
        stock[sku] = inventory_adjust(sku, by=target - have)
    except PermissionError as error:
        print(f"{sku}: {error}")
        stock[sku] = have
stock
