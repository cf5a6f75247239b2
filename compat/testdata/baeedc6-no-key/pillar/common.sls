facts: {{ [grains.get('roles'), grains.get('stage'), grains.get('zone')] | json }}
