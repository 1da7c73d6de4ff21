project:
  name: shop
